"""Deciding a verdict, and putting it into words."""

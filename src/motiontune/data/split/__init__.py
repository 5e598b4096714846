"""Splitting a data set by take, into what is trained on and what is held out."""

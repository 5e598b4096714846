"""Gates are pass-or-fail checks of an edit. An edit must pass every one of them."""

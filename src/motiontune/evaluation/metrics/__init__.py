"""The metrics, a small file each. `interface` says what one is, and `registry` lists them."""

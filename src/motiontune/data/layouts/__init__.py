"""Finding clips and their captions in folders and manifests."""

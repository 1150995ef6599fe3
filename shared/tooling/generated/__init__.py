"""What `medallion generate` writes. `files` lists it all."""

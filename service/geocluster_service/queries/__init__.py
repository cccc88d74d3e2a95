"""`POST /query`: admit, decode, validate, batch, encode."""

"""How near two pieces are. Each method gives a rank, and the *origin*: the point of the first piece that is nearest."""

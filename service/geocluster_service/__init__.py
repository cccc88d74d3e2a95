"""The GeoCluster server, its client and the command line."""

"""`python -m geocluster_service` is the `geocluster` command."""

from geocluster_service.cli import main

main()

"""From pieces back to records, for the rows whose sources are not kept."""

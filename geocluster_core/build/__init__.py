"""The builder: cluster the pieces, train the critics, prove the shortlists."""

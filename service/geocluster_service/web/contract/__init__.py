"""The pydantic models from which FastAPI writes the OpenAPI document.

They describe bodies, and msgspec decodes and encodes them. Queries, uploads and edits read their own bodies, so
each is declared here by a signature that no request is meant to reach.
"""

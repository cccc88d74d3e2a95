"""HTTP: the gateway that every request passes, the routes behind it and their OpenAPI document."""

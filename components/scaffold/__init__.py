"""What is generated for users: a new project, the JSON Schema, and the configuration reference."""

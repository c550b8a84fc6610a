"""A trained model: its parts, its folder, and how it turns rows into answers."""

"""What a member keeps of its training rows, and how an update uses that in their place."""

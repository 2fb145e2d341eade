"""From scored pairs and logins to groups of visitors. These are functions, and keep no state."""

"""The bytes that topics and files hold, and the migration of those that an earlier release wrote."""

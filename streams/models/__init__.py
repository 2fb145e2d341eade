"""Models and rules in files, and the default model that ships in the package."""

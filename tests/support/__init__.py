"""What the tests of the stages and of the commands share."""

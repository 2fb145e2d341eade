"""The peers. None loads the product into its timed process, where that would count as its memory."""

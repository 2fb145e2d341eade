"""What a decoded click is, and the rules about ids and consent on which all stages must agree."""

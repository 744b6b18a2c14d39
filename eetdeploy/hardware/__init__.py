"""What generators and devices both need to know: cores, boards, and the manifest of a project."""

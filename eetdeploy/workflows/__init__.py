"""What the commands do: each workflow ties the stages together around a run or a project."""

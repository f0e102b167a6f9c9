"""From a Spec to Steps: updates, targets and samplers. It steps no env and opens no file."""

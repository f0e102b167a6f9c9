"""One module for each verb of the command line. Its docstring is the verb's help."""

"""The offline toolbox, which works on whole signals with time on the last axis unless it says otherwise."""

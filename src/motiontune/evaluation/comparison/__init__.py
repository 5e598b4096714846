"""From a table of scores to a verdict.

The control is the model or folder that the others, the contenders, are compared with. Each of them
is a variant in the table. An effect is how much a metric changes from the control to a contender.
The primary metric decides the verdict, provided that the guards on motion and sharpness pass.
"""

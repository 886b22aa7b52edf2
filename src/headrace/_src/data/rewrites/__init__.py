"""Changes to a pipeline that keep its elements, and make it quicker to run or to trace."""

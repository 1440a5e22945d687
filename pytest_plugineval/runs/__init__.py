"""What a run is: the task, the arm that it runs in, and the record of what the agent did."""

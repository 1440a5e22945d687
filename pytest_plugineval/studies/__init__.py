"""Commands that ask one question of a suite with many small passes: mutate, improve, calibrate."""

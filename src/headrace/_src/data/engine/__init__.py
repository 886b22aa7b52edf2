"""What every stage is written with, and how stages become a dataset value."""

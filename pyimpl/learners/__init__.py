"""Super Learner and its learners."""

"""G-FOLD: a learned Kalman layer and a graph network, from tracks to collision probabilities."""

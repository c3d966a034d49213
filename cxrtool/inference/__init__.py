"""Trained models at work: a predictor for each fold, exports, scores for files, and explanations."""

"""A Kalman filter in each bin of a short-time Fourier transform."""

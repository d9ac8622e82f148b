"""X-NavDP: a diffusion navigation policy, pre-trained by imitation and post-trained by GQRM."""

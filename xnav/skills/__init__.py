"""Reference Grounded Skill Discovery (Rho et al. 2026), with DIAYN and METRA as baselines."""

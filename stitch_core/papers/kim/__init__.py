"""The data analysis and experiments of Kim et al. (2017), on any log with logins."""

"""What every service needs to run: settings, tasks, logs and health."""

"""Services for actions and panes: jobs, tasks, notifications and change propagation."""

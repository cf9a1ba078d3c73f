"""Every form of policy, the arms of a log, the control, and exploration."""

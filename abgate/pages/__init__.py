"""The pages inside Airflow. They only read: answers go through Airflow's own API."""

"""A project folder: config.yml, a task file, and the user's tools and rewards."""

from tool_env.project.load import STARTER, Project, load_project, make_env, make_vector_env

__all__ = ["STARTER", "Project", "load_project", "make_env", "make_vector_env"]

# Give this file as actor_rollout_ref.rollout.agent.agent_loop_config_path.
- name: tool_env
  _target_: tool_env.integrations.verl.agent_loop.ToolEnvAgentLoop
  # project: /shared/my-agent  # only if the project has moved since its tasks were exported

# A Slack app for one cluster. For a second cluster, change the two names and the command.
display_information:
  name: nodeherd
  description: Shows, explains and stops what nodeherd does to a cluster's nodes
features:
  bot_user:
    display_name: nodeherd
    always_online: false
  slash_commands:
    - command: /nodeherd
      description: Operate this cluster's nodes
      usage_hint: status | why | history | replay | cycle | sweep | pause | resume
      should_escape: false
oauth_config:
  scopes:
    bot:
      - chat:write
      - commands
settings:
  interactivity:
    is_enabled: true
  org_deploy_enabled: false
  socket_mode_enabled: true
  token_rotation_enabled: false

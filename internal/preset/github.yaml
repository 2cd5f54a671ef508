about: GitHub's REST and GraphQL APIs, and git, under one token
repos: true
<<- /* Only the parts of a repository that are named here are listed. Left out, since they
       mint or grant access: keys, hooks, collaborators, invitations, transfer, secrets,
       variables, runners, environments, installations, authorizations and settings. */>>
<<- $read := "issues|pulls|commits|branches|tags|releases|contents|git|compare|labels|milestones|assignees|readme|license|languages|topics|contributors|forks|comments|statuses|check-runs|check-suites|actions/(runs|jobs|workflows|artifacts)">>
<<- $write := "issues|pulls|commits|releases|contents|git|labels|milestones|merges|forks|comments|statuses|actions/(runs|jobs|workflows)">>
<<- $url := or .URL "https://api.github.com">>
<<- $enterprise := hasSuffix $url "/api/v3">>
<<- define "graphql">>
      graphql:
        request: POST /graphql
        protocol: graphql
        when: {no_token: '!("tempCloneToken" in args.selects)'}
        <<- if .Repos>>
        ask: true # a query can lead from any repository to any other
        <<- end>>
<<- end>>
services:
  github:
    url: <<$url>>
    auth: bearer
    headers: [User-Agent, X-GitHub-Api-Version, GraphQL-Features, Time-Zone]
    tools:
      root: {request: GET /}
      me: {request: GET /user}
      rate_limit: {request: GET /rate_limit}
      <<- if not $enterprise>><<template "graphql" .>><<end>>
      repo:
        request: GET /repos/{owner}/{repo}
        mask: [temp_clone_token]
        <<- if .Repos>>
        when: {repo: '<<.InRepos "">>'}
        <<- end>>
      <<- range words "GET POST PUT PATCH DELETE">>
      repo_<<lower .>>:
        request: <<.>> /repos/{owner}/{repo}/{path...}
        query: "*"
        <<if eq . "GET">>response: stream<<else>>body: "*"
        mask: [temp_clone_token]<<end>>
        when:
          listed: args.path.matches("^(<<if eq . "GET">><<$read>><<else>><<$write>><<end>>)(/|$)")
          <<- if $.Repos>>
          repo: '<<$.InRepos "">>'
          <<- end>>
      <<- end>>
      next_page: # where GitHub's Link headers lead
        request: GET /repositories/{id}/{path...}
        query: "*"
        when:
          listed: args.path.matches("^(<<$read>>)(/|$)")
        <<- if .Repos>>
        ask: true
        <<- end>>
      <<- $ask := "">><<if .Repos>><<$ask = ", ask: true">><<end>>
      search: {request: "GET /search/{kind}", query: "*"<<$ask>>}
      my_repos: {request: GET /user/repos, query: "*"<<$ask>>}
      my_orgs: {request: GET /user/orgs, query: "*"<<$ask>>}
      my_issues: {request: GET /issues, query: "*"<<$ask>>}
      notifications: {request: GET /notifications, query: "*"<<$ask>>}
      user: {request: "GET /users/{name}"<<$ask>>}
      user_repos: {request: "GET /users/{name}/repos", query: "*"<<$ask>>}
      org: {request: "GET /orgs/{org}"<<$ask>>}
      org_repos: {request: "GET /orgs/{org}/repos", query: "*"<<$ask>>}
  <<- if $enterprise>>
  github-graphql:
    url: <<trimSuffix $url "/v3">>
    auth: bearer
    headers: [User-Agent, GraphQL-Features, Time-Zone]
    tools:<<template "graphql" .>>
  <<- end>>
  github-git:
    url: <<.Origin "https://github.com">>
    <<- template "git" .>>

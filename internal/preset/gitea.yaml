about: A Gitea's API, and git, under one token
needs_url: true
repos: true
<<- /* Only the parts of a repository that are named here are listed. Left out, since they
       mint or grant access: tokens, keys, hooks, collaborators, teams, transfer, mirrors,
       secrets, runners, OAuth applications, settings and all of /admin. */>>
<<- $read := "issues|pulls|commits|branches|tags|releases|contents|raw|git|compare|labels|milestones|assignees|languages|topics|forks|statuses|wiki|actions/(runs|jobs|tasks|workflows)">>
<<- $write := "issues|pulls|branches|tags|releases|contents|labels|milestones|forks|statuses|wiki">>
<<- $root := trimSuffix .URL "/api/v1">>
<<- /* With these parameters, Gitea would act under another token or as another user. */>>
<<- $own := `'!has(args.query) || !args.query.exists(name, name in ["token", "access_token", "sudo"])'`>>
services:
  gitea:
    url: <<$root>>/api/v1
    auth: bearer
    tools:
      version: {request: GET /version}
      me: {request: GET /user}
      repo:
        request: GET /repos/{owner}/{repo}
        <<- if .Repos>>
        when: {repo: '<<.InRepos "">>'}
        <<- end>>
      <<- range words "GET POST PUT PATCH DELETE">>
      repo_<<lower .>>:
        request: <<.>> /repos/{owner}/{repo}/{path...}
        query: "*"
        <<if eq . "GET">>response: stream<<else>>body: "*"<<end>>
        when:
          listed: args.path.matches("^(<<if eq . "GET">><<$read>><<else>><<$write>><<end>>)(/|$)")
          own_token: <<$own>>
          <<- if $.Repos>>
          repo: '<<$.InRepos "">>'
          <<- end>>
      <<- end>>
      <<- $ask := "">><<if .Repos>><<$ask = ", ask: true">><<end>>
      search_repos: {request: GET /repos/search, query: [q, topic, sort, order, page, limit]<<$ask>>}
      search_issues: {request: GET /repos/issues/search, query: [q, state, labels, type, owner, assigned, created, page, limit]<<$ask>>}
      my_repos: {request: GET /user/repos, query: [page, limit]<<$ask>>}
      my_orgs: {request: GET /user/orgs, query: [page, limit]<<$ask>>}
      org_repos: {request: "GET /orgs/{org}/repos", query: [page, limit]<<$ask>>}
  gitea-git:
    url: <<$root>>
    <<- template "git" .>>

version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    - PACKAGE_DIRECTORY_MATCH # one file needs no folders
    - SERVICE_SUFFIX # the service is edge0.v1.Edge0
breaking:
  use:
    - FILE

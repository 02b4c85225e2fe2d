AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: runfeed - AI-agent chat turns that run once and resume from any cursor

Parameters:
  Agent:
    Type: String
    Default: ""
    AllowedPattern: '([\w.]+:[\w.]+)?'
    ConstraintDescription: must be MODULE:NAME
    Description: Your agent as MODULE:NAME. Blank for the built-in agent.
  Model:
    Type: String
    Default: demo
    AllowedPattern: 'demo|(openai|openai-responses|anthropic|google):\S+'
    ConstraintDescription: must be demo or PROVIDER:NAME; for Bedrock, give BedrockModelId
    Description: demo, openai:NAME, openai-responses:NAME, anthropic:NAME or google:NAME.
  BedrockModelId:
    Type: String
    Default: ""
    AllowedPattern: '([\w-]+\.[\w.:-]+)?'
    ConstraintDescription: must be the id of a model or an inference profile, not its ARN
    Description: Use this Bedrock model or inference profile in place of Model, and let the worker call it.
  ModelBaseUrl:
    Type: String
    Default: https://api.openai.com/v1
    Description: The base URL of an OpenAI-compatible server.
  ModelKeyParameter:
    Type: String
    Default: ""
    AllowedPattern: '(/[\w./-]+)?'
    ConstraintDescription: must be the name of an SSM parameter, beginning with /
    Description: The SSM SecureString that holds the model's key, such as /myapp/model-key.
  ModelKeySecret:
    Type: String
    Default: ""
    AllowedPattern: '(arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:[\w/+=.@-]+-\w{6})?'
    ConstraintDescription: must be the complete ARN of a secret
    Description: Or the ARN of the Secrets Manager secret that holds it.
  ModelKeyProvider:
    Type: String
    Default: ""
    AllowedValues: ["", openai, anthropic, google, bedrock]
    Description: Whose key that is, if not that of Model's provider. It is sent to no other.
  WorkerPolicyArn:
    Type: String
    Default: ""
    Description: A managed policy for whatever your tools need in AWS. Only the worker gets it.
  CognitoPageUrl:
    Type: String
    Default: ""
    AllowedPattern: '(https://\S+/)?'
    ConstraintDescription: must be the chat page's https address, ending in /
    Description: To get a Cognito user pool, deploy once and then give the Url output here.
  JwksUrl: {Type: String, Default: "", Description: Your own identity provider's signing keys.}
  JwtIssuer: {Type: String, Default: "", Description: The iss of its tokens.}
  JwtAudience: {Type: String, Default: "", Description: The aud of its tokens.}
  OidcClientId: {Type: String, Default: "", Description: The public client that the chat page signs in with.}
  OidcAuthorizeUrl: {Type: String, Default: "", Description: The provider's authorization endpoint.}
  OidcTokenUrl: {Type: String, Default: "", Description: The provider's token endpoint.}
  AuthHook:
    Type: String
    Default: ""
    AllowedPattern: '(auth(\.\w+)*:[\w.]+)?'
    ConstraintDescription: must be auth:NAME, since only auth.py or auth/ is built into the HTTP functions
    Description: Another sign-in scheme, as auth:NAME.
  CorsOrigins:
    Type: String
    Default: ""
    Description: Other origins whose pages may call the API, separated by commas.
  RetentionDays:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Remove a session this long after its last change. 0 keeps sessions for ever.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  StreamConcurrency:
    Type: String
    Default: "0"
    AllowedPattern: '0|[1-9]\d*'
    ConstraintDescription: must be a whole number
    Description: >-
      Executions reserved for streams, and the most that they can take. A new account can reserve none, so with 0
      the code keeps 4 streams open, over all users. Beyond that runfeed's clients poll, and stock front ends get an error.
  AlarmEmail: {Type: String, Default: "", Description: An address to tell when an alarm fires.}
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
    Description: Give the same value to sam build and sam deploy.
  EmulatorUrl:
    Type: String
    Default: ""
    Description: Blank on AWS. For sam local and emulators, where the services are. Streams are then buffered.

Rules:
  OneModelKey:
    Assertions:
      - Assert: !Or [!Equals [!Ref ModelKeyParameter, ""], !Equals [!Ref ModelKeySecret, ""]]
        AssertDescription: Give ModelKeyParameter or ModelKeySecret, not both.
  OneIdentityProvider:
    Assertions:
      - Assert: !Or [!Equals [!Ref CognitoPageUrl, ""], !Equals [!Ref JwksUrl, ""]]
        AssertDescription: Give CognitoPageUrl or JwksUrl, not both.

Conditions:
  Arm: !Equals [!Ref Architecture, arm64]
  Bedrock: !Not [!Equals [!Ref BedrockModelId, ""]]
  Cognito: !Not [!Equals [!Ref CognitoPageUrl, ""]]
  Emulated: !Not [!Equals [!Ref EmulatorUrl, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasKeyParameter: !Not [!Equals [!Ref ModelKeyParameter, ""]]
  HasKeySecret: !Not [!Equals [!Ref ModelKeySecret, ""]]
  HasWorkerPolicy: !Not [!Equals [!Ref WorkerPolicyArn, ""]]
  OnAws: !Not [!Condition Emulated]
  StreamsReserved: !Not [!Equals [!Ref StreamConcurrency, "0"]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [!Ref Architecture]
    Handler: lambda_function.handler
    MemorySize: 1024
    Timeout: 28
    Environment:
      # Any other RUNFEED_ setting goes here, so that every function sees the same value.
      Variables:
        RUNFEED_SESSIONS_TABLE: !Ref SessionsTable
        RUNFEED_TAIL_TABLE: !Ref TailTable
        RUNFEED_BUCKET: !Ref Bucket
        # Named, not referenced: the worker needs its own name to invoke its successor.
        RUNFEED_WORKER_FUNCTION: !Sub ${AWS::StackName}-worker
        RUNFEED_RETENTION_DAYS: !Ref RetentionDays
        RUNFEED_JWKS_URL: !If [Cognito, !Sub "${UserPool.ProviderURL}/.well-known/jwks.json", !Ref JwksUrl]
        RUNFEED_JWT_ISSUER: !If [Cognito, !Sub "${UserPool.ProviderURL}", !Ref JwtIssuer]
        RUNFEED_JWT_AUDIENCE: !If [Cognito, !Ref UserPoolClient, !Ref JwtAudience]
        RUNFEED_AUTH_HOOK: !Ref AuthHook
        RUNFEED_CORS_ORIGINS: !Ref CorsOrigins
        POWERTOOLS_METRICS_NAMESPACE: !Sub runfeed/${AWS::StackName}
        # boto3 ignores these when blank. sam local cannot resolve a variable that may be AWS::NoValue.
        AWS_ENDPOINT_URL: !Ref EmulatorUrl
        AWS_ENDPOINT_URL_LAMBDA: !Ref EmulatorUrl

Resources:
  # Storage. It outlives the stack.

  SessionsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: owner, AttributeType: S}
        - {AttributeName: updated, AttributeType: "N"}
        - {AttributeName: lane, AttributeType: S}
        - {AttributeName: due, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: by-owner
          KeySchema: [{AttributeName: owner, KeyType: HASH}, {AttributeName: updated, KeyType: RANGE}]
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [title]}
        - IndexName: by-due
          KeySchema: [{AttributeName: lane, KeyType: HASH}, {AttributeName: due, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}

  TailTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}

  # Not versioned: deleting a session must remove what it stored.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: OnAws
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {"aws:SecureTransport": "false"}}

  # The API and its functions. CORS is answered by the code, so the API sets none.

  Api:
    Type: AWS::Serverless::Api
    Properties:
      StageName: live
      OpenApiVersion: 3.0.1
      # An edge endpoint would cut a quiet stream after 30 seconds.
      EndpointConfiguration: {Type: REGIONAL}
      MethodSettings:
        - {ResourcePath: "/*", HttpMethod: "*", ThrottlingRateLimit: 200, ThrottlingBurstLimit: 400}

  RunfeedLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: !Ref Architecture
      ContextPath: !Sub infra/${Architecture}
      WorkingDirectory: .
    Properties:
      LayerName: !Sub ${AWS::StackName}-runfeed
      ContentUri: shared
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [!Ref Architecture]
      RetentionPolicy: Delete

  StartFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/start
      Layers: [!Ref RunfeedLayer]
      Role: !GetAtt StartRole.Arn
      LoggingConfig: {LogGroup: !Ref StartLogs}
      Events:
        Send: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/v1/sessions/{session}/runs"}}
        Cancel: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/v1/sessions/{session}/runs/{run}/cancel"}}
        Recover: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/v1/sessions/{session}/runs/{run}/recover"}}
        Token: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/v1/sessions/{session}/runs/{run}/token"}}
        Queue: {Type: Api, Properties: {RestApiId: !Ref Api, Method: PATCH, Path: "/v1/sessions/{session}/queue"}}
        Delete: {Type: Api, Properties: {RestApiId: !Ref Api, Method: DELETE, Path: "/v1/sessions/{session}"}}
        AiSdk: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/v1/ai-sdk"}}
        AgUi: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/v1/ag-ui"}}
        OtherPost: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/{proxy+}"}}
        OtherPatch: {Type: Api, Properties: {RestApiId: !Ref Api, Method: PATCH, Path: "/{proxy+}"}}
        OtherDelete: {Type: Api, Properties: {RestApiId: !Ref Api, Method: DELETE, Path: "/{proxy+}"}}

  HistoryFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/history
      Layers: [!Ref RunfeedLayer]
      Role: !GetAtt HistoryRole.Arn
      LoggingConfig: {LogGroup: !Ref HistoryLogs}
      Environment:
        Variables:
          RUNFEED_OIDC_CLIENT_ID: !If [Cognito, !Ref UserPoolClient, !Ref OidcClientId]
          RUNFEED_OIDC_AUTHORIZE_URL: !If
            - Cognito
            - !Sub https://${UserPoolDomain}.auth.${AWS::Region}.amazoncognito.com/oauth2/authorize
            - !Ref OidcAuthorizeUrl
          RUNFEED_OIDC_TOKEN_URL: !If
            - Cognito
            - !Sub https://${UserPoolDomain}.auth.${AWS::Region}.amazoncognito.com/oauth2/token
            - !Ref OidcTokenUrl
      Events:
        Page: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/"}}
        Other: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/{proxy+}"}}
        Sessions: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/v1/sessions"}}
        Session: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/v1/sessions/{session}"}}
        Messages: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/v1/sessions/{session}/messages"}}
        Run: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/v1/sessions/{session}/runs/{run}"}}
        AiSdkMessages: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/v1/ai-sdk/{session}/messages"}}
        # Preflights.
        AskOther: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/{proxy+}"}}
        AskSessions: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions"}}
        AskSession: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}"}}
        AskMessages: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/messages"}}
        AskRun: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/runs/{run}"}}
        AskSend: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/runs"}}
        AskCancel: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/runs/{run}/cancel"}}
        AskRecover: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/runs/{run}/recover"}}
        AskToken: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/runs/{run}/token"}}
        AskQueue: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/queue"}}
        AskAiSdk: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/ai-sdk"}}
        AskAgUi: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/ag-ui"}}
        AskRunEvents: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/runs/{run}/events"}}
        AskSessionEvents: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/events"}}
        AskExport: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/export"}}
        AskBlob: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/sessions/{session}/blobs/{name}"}}
        AskAiSdkStream: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/ai-sdk/{session}/stream"}}
        AskAiSdkMessages: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/ai-sdk/{session}/messages"}}
        AskAgUiStream: {Type: Api, Properties: {RestApiId: !Ref Api, Method: OPTIONS, Path: "/v1/ag-ui/{proxy+}"}}

  StreamFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/stream
      # Python cannot stream by itself on Lambda, so run.sh serves HTTP to Lambda Web Adapter.
      Handler: !If [Emulated, lambda_function.handler, run.sh]
      Layers:
        - !Ref RunfeedLayer
        - !If
          - Emulated
          - !Ref AWS::NoValue
          - !If
            - Arm
            - !Sub arn:aws:lambda:${AWS::Region}:753240598075:layer:LambdaAdapterLayerArm64:30
            - !Sub arn:aws:lambda:${AWS::Region}:753240598075:layer:LambdaAdapterLayerX86:30
      MemorySize: 512
      Timeout: 900
      ReservedConcurrentExecutions: !If [StreamsReserved, !Ref StreamConcurrency, !Ref AWS::NoValue]
      Role: !GetAtt StreamRole.Arn
      LoggingConfig: {LogGroup: !Ref StreamLogs}
      Environment:
        Variables:
          AWS_LAMBDA_EXEC_WRAPPER: !If [Emulated, "", /opt/bootstrap]
          AWS_LWA_INVOKE_MODE: response_stream
          AWS_LWA_PORT: "8080"
          AWS_LWA_READINESS_CHECK_PROTOCOL: tcp
          RUNFEED_TOTAL_STREAMS: !If [StreamsReserved, "0", "4"]
      Events:
        RunEvents:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: GET
            Path: /v1/sessions/{session}/runs/{run}/events
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        SessionEvents:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: GET
            Path: /v1/sessions/{session}/events
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        Export:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: GET
            Path: /v1/sessions/{session}/export
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        Blob:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: GET
            Path: /v1/sessions/{session}/blobs/{name}
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        AiSdkStream:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: GET
            Path: /v1/ai-sdk/{session}/stream
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        AgUiStream:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: GET
            Path: /v1/ag-ui/{proxy+}
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000

  # The worker has no layer: runfeed's dependencies and the agent's are resolved together into its own package.
  WorkerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ContextPath: !Sub infra/${Architecture}
      WorkingDirectory: .
    Properties:
      FunctionName: !Sub ${AWS::StackName}-worker
      CodeUri: functions/worker
      Timeout: 900
      RecursiveLoop: Allow
      # A retry is harmless, and an event that is dropped is sent again by the sweeper.
      EventInvokeConfig: {MaximumRetryAttempts: 2, MaximumEventAgeInSeconds: 1800}
      Role: !GetAtt WorkerRole.Arn
      LoggingConfig: {LogGroup: !Ref WorkerLogs}
      Environment:
        Variables:
          RUNFEED_AGENT: !Ref Agent
          RUNFEED_MODEL: !If [Bedrock, !Sub "bedrock:${BedrockModelId}", !Ref Model]
          RUNFEED_MODEL_KEY_PARAMETER: !Ref ModelKeyParameter
          RUNFEED_MODEL_KEY_SECRET: !Ref ModelKeySecret
          RUNFEED_MODEL_KEY_PROVIDER: !Ref ModelKeyProvider
          OPENAI_BASE_URL: !Ref ModelBaseUrl

  SweeperFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/sweeper
      Layers: [!Ref RunfeedLayer]
      Timeout: 55
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Role: !GetAtt SweeperRole.Arn
      LoggingConfig: {LogGroup: !Ref SweeperLogs}
      Events:
        EachMinute: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}

  # Permissions. Without s3:ListBucket a missing object would be a 403 and not a 404.

  ChangeSessions:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Query, dynamodb:BatchWriteItem]
            Resource: !GetAtt SessionsTable.Arn
          - {Effect: Allow, Action: [dynamodb:Query, dynamodb:BatchWriteItem], Resource: !GetAtt TailTable.Arn}
          - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/*"}
          - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-worker

  WriteEvents:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: [dynamodb:GetItem, dynamodb:PutItem], Resource: !GetAtt TailTable.Arn}

  ReadSessions:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: dynamodb:GetItem, Resource: !GetAtt SessionsTable.Arn}
          - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/*"}
          - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}

  StartRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref ChangeSessions]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt StartLogs.Arn}

  HistoryRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref ReadSessions]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt HistoryLogs.Arn}
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${SessionsTable.Arn}/index/by-owner"}

  StreamRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref ReadSessions]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt StreamLogs.Arn}
              - {Effect: Allow, Action: [dynamodb:GetItem, dynamodb:Query], Resource: !GetAtt TailTable.Arn}
              # The count of open streams, and nothing else.
              - Effect: Allow
                Action: dynamodb:UpdateItem
                Resource: !GetAtt TailTable.Arn
                Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["streams#*"]}}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref ChangeSessions
        - !Ref WriteEvents
        - !If [HasWorkerPolicy, !Ref WorkerPolicyArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt WorkerLogs.Arn}
              - !If
                - HasKeyParameter
                - Effect: Allow
                  Action: ssm:GetParameter
                  Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ModelKeyParameter}
                - !Ref AWS::NoValue
              - !If
                - HasKeySecret
                - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref ModelKeySecret}
                - !Ref AWS::NoValue

  # The id names a foundation model, or an inference profile that may route to models in other regions.
  CallBedrock:
    Type: AWS::IAM::Policy
    Condition: Bedrock
    Properties:
      PolicyName: bedrock
      Roles: [!Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream]
            Resource:
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/${BedrockModelId}
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/${BedrockModelId}
          - Effect: Allow
            Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream]
            Resource: !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
            Condition:
              StringEquals:
                bedrock:InferenceProfileArn: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/${BedrockModelId}

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref ChangeSessions, !Ref WriteEvents]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt SweeperLogs.Arn}
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${SessionsTable.Arn}/index/by-due"}

  # Logs and alarms.

  StartLogs: {Type: AWS::Logs::LogGroup, Properties: {RetentionInDays: !Ref LogRetentionDays}}
  HistoryLogs: {Type: AWS::Logs::LogGroup, Properties: {RetentionInDays: !Ref LogRetentionDays}}
  StreamLogs: {Type: AWS::Logs::LogGroup, Properties: {RetentionInDays: !Ref LogRetentionDays}}
  WorkerLogs: {Type: AWS::Logs::LogGroup, Properties: {RetentionInDays: !Ref LogRetentionDays}}
  SweeperLogs: {Type: AWS::Logs::LogGroup, Properties: {RetentionInDays: !Ref LogRetentionDays}}

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail}

  OverdueRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Runs keep losing their worker, or the sweeper has stopped reporting.
      Namespace: !Sub runfeed/${AWS::StackName}
      MetricName: OverdueRuns
      Dimensions: [{Name: service, Value: sweeper}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  GaveUpAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A run failed because no worker would finish it.
      Namespace: !Sub runfeed/${AWS::StackName}
      MetricName: GaveUp
      Dimensions: [{Name: service, Value: sweeper}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DroppedInvokesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda dropped an invoke of the worker, after errors or throttling.
      Namespace: AWS/Lambda
      MetricName: AsyncEventsDropped
      Dimensions: [{Name: FunctionName, Value: !Ref WorkerFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # Optional sign-in. Nobody can sign themselves up. Sessions belong to the pool's user ids, so it is kept with them.

  UserPool:
    Type: AWS::Cognito::UserPool
    Condition: Cognito
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      UsernameAttributes: [email]
      UsernameConfiguration: {CaseSensitive: false}
      AutoVerifiedAttributes: [email]
      AdminCreateUserConfig: {AllowAdminCreateUserOnly: true}

  UserPoolDomain:
    Type: AWS::Cognito::UserPoolDomain
    Condition: Cognito
    Properties:
      UserPoolId: !Ref UserPool
      Domain: !Sub ["runfeed-${Id}", {Id: !Select [2, !Split ["/", !Ref AWS::StackId]]}]

  UserPoolClient:
    Type: AWS::Cognito::UserPoolClient
    Condition: Cognito
    Properties:
      UserPoolId: !Ref UserPool
      GenerateSecret: false
      SupportedIdentityProviders: [COGNITO]
      AllowedOAuthFlowsUserPoolClient: true
      AllowedOAuthFlows: [code]
      AllowedOAuthScopes: [openid, email, profile]
      CallbackURLs: [!Ref CognitoPageUrl]
      LogoutURLs: [!Ref CognitoPageUrl]
      PreventUserExistenceErrors: ENABLED

Outputs:
  Url:
    Description: The chat page, and the base of the API.
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live/
  SessionsTable: {Value: !Ref SessionsTable}
  TailTable: {Value: !Ref TailTable}
  Bucket: {Value: !Ref Bucket}
  AlarmTopic: {Value: !Ref AlarmTopic}
  UserPoolId: {Condition: Cognito, Value: !Ref UserPool}

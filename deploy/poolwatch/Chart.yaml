apiVersion: v2
name: poolwatch
description: Live priority ceilings, diagnoses and what-if for InferencePools
version: 0.1.0
appVersion: 0.1.0

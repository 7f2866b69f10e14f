<!-- Without Spring, as in the cost of bare HttpClient, the default is to log every byte. -->
<configuration>
  <root level="OFF"/>
</configuration>

namespace Culvert.GameServer
{
    /// <summary>Says where the broker is, and which app is calling. The URL and the key are required.</summary>
    public sealed class GameServerConfig
    {
        /// <summary>The URL that the broker prints when it starts.</summary>
        public string BrokerUrl { get; set; } = "";

        /// <summary>One of the keys in the broker's CULVERT_API_KEYS.</summary>
        public string ApiKey { get; set; } = "";

        /// <summary>The pin that a broker with no certificate prints when it starts.</summary>
        public string? BrokerPin { get; set; }

        /// <summary>Permits an http:// URL off loopback, for a private network.</summary>
        public bool AllowPlaintext { get; set; }
    }
}

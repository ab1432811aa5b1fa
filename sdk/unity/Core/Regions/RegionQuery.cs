namespace Culvert
{
    /// <summary>Says whose regions to rank. Only <see cref="BrokerUrl"/> is required.</summary>
    public sealed class RegionQuery
    {
        /// <summary>The broker, as https://host:port.</summary>
        public string BrokerUrl { get; set; } = "";

        /// <summary>The hash of the broker's key, when the broker has no certificate that an authority signed.</summary>
        public string? BrokerPin { get; set; }

        /// <summary>Permits an http:// broker off loopback.</summary>
        public bool AllowPlaintext { get; set; }

        /// <summary>The region in use, if any, which is kept unless another is clearly better.</summary>
        public string? Current { get; set; }
    }
}

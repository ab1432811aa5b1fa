using Unity.Netcode;
using UnityEngine;

namespace Culvert.Samples
{
    /// <summary>Put beside the NetworkManager. It starts the game as its host or as a client.</summary>
    public sealed class NetcodeButtons : MonoBehaviour
    {
        private void OnGUI()
        {
            var network = NetworkManager.Singleton;
            if (network == null || network.IsClient || network.IsServer)
            {
                return;
            }
            if (GUI.Button(new Rect(10, 10, 120, 25), "Host"))
            {
                network.StartHost();
            }
            if (GUI.Button(new Rect(140, 10, 120, 25), "Join"))
            {
                network.StartClient();
            }
        }
    }
}
